title: Role that controls the tenant granted
name: entra-privileged-role-granted
level: critical
tags: [attack.t1098.003]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Add member to role, Add eligible member to role, Add scoped member to role]
    targetResources.modifiedProperties.Role.DisplayName|contains: [Global Administrator, Company Administrator,
      Privileged Role Administrator, Privileged Authentication Administrator, Partner Tier2 Support]
  # Privileged Identity Management repeats the grant whenever an eligible user activates their role.
  activation: {initiatedBy.app.displayName: MS-PIM, activityDisplayName|startswith: Add member}
  failed:
    result: [failure, timeout]
  condition: selection and not activation and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields:
    role: targetResources.modifiedProperties.Role.DisplayName
    grantee: [targetResources.userPrincipalName, targetResources.displayName]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted to oneself or a guest
name: entra-role-granted-to-self-or-guest
level: critical
tags: [attack.t1098.003]
logsource: {product: azure, service: auditlogs}
detection:
  grant:
    activityDisplayName: [Add member to role, Add eligible member to role, Add scoped member to role]
    targetResources.modifiedProperties.Role.DisplayName|contains: Administrator
  grantee:
    - targetResources.userPrincipalName|fieldref: initiatedBy.user.userPrincipalName
    - {targetResources.userPrincipalName|contains: '#EXT#'}
  failed:
    result: [failure, timeout]
  condition: grant and grantee and not failed
molehunt:
  reason: granted the role {role} to {grantee}, who is themselves or a guest
  fields:
    role: targetResources.modifiedProperties.Role.DisplayName
    grantee: [targetResources.userPrincipalName, targetResources.displayName]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted
name: entra-administrator-role-granted
level: high
tags: [attack.t1098.003]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Add member to role, Add eligible member to role, Add scoped member to role]
    targetResources.modifiedProperties.Role.DisplayName|contains: Administrator
  # Privileged Identity Management repeats the grant whenever an eligible user activates their role.
  activation: {initiatedBy.app.displayName: MS-PIM, activityDisplayName|startswith: Add member}
  failed:
    result: [failure, timeout]
  condition: selection and not activation and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields:
    role: targetResources.modifiedProperties.Role.DisplayName
    grantee: [targetResources.userPrincipalName, targetResources.displayName]
  observables: {grantee: user}
  administrative: true
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Application permitted to control the tenant
name: entra-tenant-control-consented
level: critical
tags: [attack.t1098.003]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Consent to application, Add delegated permission grant, Add app role assignment
        to service principal]
    targetResources.modifiedProperties.newValue|contains: [RoleManagement.ReadWrite.Directory, AppRoleAssignment.ReadWrite.All,
      Application.ReadWrite.All, Domain.ReadWrite.All, full_access_as_app]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: granted {application} the permissions {scope}
  fields:
    application: [targetResources.modifiedProperties.ServicePrincipal.DisplayName, targetResources.displayName]
    scope: [targetResources.modifiedProperties.DelegatedPermissionGrant.Scope, targetResources.modifiedProperties.AppRole.Value,
      targetResources.modifiedProperties.ConsentAction.Permissions]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Application permitted to read mail or files
name: entra-data-access-consented
level: high
tags: [attack.t1528]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Consent to application, Add delegated permission grant, Add app role assignment
        to service principal]
    targetResources.modifiedProperties.newValue|re: (?i)\b(Mail\.(Read|ReadWrite|Send)|MailboxSettings\.ReadWrite|(Files|Sites|Notes|Chat|ChannelMessage)\.(Read|ReadWrite|FullControl|Manage)\.All|(Directory|User|Group)\.ReadWrite\.All|(EWS|IMAP|POP|Directory)\.AccessAsUser)\b
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: granted {application} the permissions {scope}
  fields:
    application: [targetResources.modifiedProperties.ServicePrincipal.DisplayName, targetResources.displayName]
    scope: [targetResources.modifiedProperties.DelegatedPermissionGrant.Scope, targetResources.modifiedProperties.AppRole.Value,
      targetResources.modifiedProperties.ConsentAction.Permissions]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Credential or owner added to an application
name: entra-application-credential-added
level: high
tags: [attack.t1098.001]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName|contains: [Add service principal credentials, Certificates and secrets management,
      Add owner to application, Add owner to service principal]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: 'changed who can act as {application}: {operation}'
  fields:
    application: [targetResources.modifiedProperties.ServicePrincipal.DisplayName, targetResources.displayName]
    operation: activityDisplayName
  defaults: {application: an application}
  observables: {application: application}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: Domain federation changed
name: entra-federation-changed
level: critical
tags: [attack.t1484.002]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Set domain authentication, Set federation settings on domain]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: changed the identity provider that the domain {item} trusts
  fields: {item: targetResources.displayName}
  observables: {item: resource}
  next_step: Confirm that the organisation controls the provider, and review the sign-ins that it
    has vouched for.
---
title: MFA disabled for a user
name: entra-mfa-disabled
level: high
tags: [attack.t1556.006]
logsource: {product: azure, service: auditlogs}
detection:
  disabled:
    activityDisplayName: [Disable Strong Authentication]
  cleared:
    activityDisplayName: [Update user]
    targetResources.modifiedProperties.StrongAuthenticationRequirement: '[]'
  failed:
    result: [failure, timeout]
  condition: (disabled or cleared) and not failed
molehunt:
  reason: disabled multi-factor authentication for {account}
  fields: {account: targetResources.userPrincipalName}
  observables: {account: user}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Another user's MFA method changed
name: entra-mfa-method-changed
level: medium
tags: [attack.t1098.005]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName|startswith: [Admin registered security info, Admin deleted security info]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: changed the authentication methods of {account}
  fields: {account: targetResources.userPrincipalName}
  observables: {account: user}
  administrative: true
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Conditional Access policy deleted or disabled
name: entra-conditional-access-removed
level: high
tags: [attack.t1556.009]
logsource: {product: azure, service: auditlogs}
detection:
  deleted:
    activityDisplayName|startswith: [Delete conditional access policy]
  disabled:
    activityDisplayName|startswith: [Update conditional access policy]
    targetResources.modifiedProperties.newValue|re: (?i)"state\W+disabled
  failed:
    result: [failure, timeout]
  condition: (deleted or disabled) and not failed
molehunt:
  reason: deleted or disabled the Conditional Access policy {item}
  fields: {item: targetResources.displayName}
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: One record of "Accounts deleted in bulk"
name: entra-accounts-deleted-record
level: informational
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Delete user, Hard Delete user]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
---
title: Accounts deleted in bulk
name: entra-accounts-deleted
level: critical
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [entra-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 25, field: targetResources.userPrincipalName}
molehunt:
  reason: deleted {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts deleted, disabled or reset in series"
name: entra-accounts-removed-record
level: informational
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Delete user, Disable account, Reset user password]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
---
title: Accounts deleted, disabled or reset in series
name: entra-accounts-removed
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [entra-accounts-removed-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 8, field: targetResources.userPrincipalName}
molehunt:
  reason: deleted, disabled or reset the password of {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: entra-accounts-created-record
level: informational
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName: [Add user, Invite external user]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
---
title: Accounts created in bulk
name: entra-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [entra-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: targetResources.userPrincipalName}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: Role that controls the tenant assigned in Privileged Identity Management
name: entra-privileged-role-assigned-in-pim
level: critical
tags: [attack.t1098.003]
logsource: {product: azure, service: auditlogs}
detection:
  selection:
    activityDisplayName|startswith: [Add member to role in PIM completed, Add eligible member to role
        in PIM completed]
    targetResources.displayName: [Global Administrator, Privileged Role Administrator, Privileged Authentication
        Administrator]
  failed:
    result: [failure, timeout]
  condition: selection and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields: {role: TargetRole, grantee: targetResources.userPrincipalName}
  defaults: {grantee: a group or an application}
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
