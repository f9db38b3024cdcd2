title: CloudTrail stopped or deleted, or an attempt to
name: aws-trail-stopped
level: critical
tags: [attack.t1562.008]
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [StopLogging, DeleteTrail, DeleteEventDataStore, StopEventDataStoreIngestion]
  condition: selection
molehunt:
  reason: called {operation} on the audit trail {item}
  fields:
    operation: eventName
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
  observables: {item: resource}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: CloudTrail narrowed
name: aws-trail-narrowed
level: high
tags: [attack.t1562.008]
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [PutEventSelectors, UpdateTrail]
    requestParameters|re: (?i)(includeManagementEvents|isMultiRegionTrail|includeGlobalServiceEvents|enableLogFileValidation)\W+false
  failed: {errorCode|exists: true}
  condition: selection and not failed
molehunt:
  reason: reduced what the audit trail {item} records
  fields:
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
  observables: {item: resource}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Security monitoring or logs removed
name: aws-monitoring-disabled
level: high
tags: [attack.t1562.001]
logsource: {product: aws, service: cloudtrail}
detection:
  removed:
    eventName: [DeleteDetector, DisableSecurityHub, DisableMacie, StopConfigurationRecorder, DeleteConfigurationRecorder,
      DeleteDeliveryChannel, DeleteFlowLogs, DeleteAnalyzer, DeleteLogGroup, DeleteResolverQueryLogConfig,
      LeaveOrganization]
  paused: {eventName: UpdateDetector, requestParameters.enable: false}
  failed: {errorCode|exists: true}
  condition: (removed or paused) and not failed
molehunt:
  reason: removed security monitoring or logs with {operation}
  fields: {operation: eventName}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Versioning, backups or retention weakened
name: aws-retention-weakened
level: high
tags: [attack.t1490]
logsource: {product: aws, service: cloudtrail}
detection:
  removed:
    eventName: [DeleteBackupVault, DeleteBackupPlan, DeleteBackupVaultLockConfiguration, ScheduleKeyDeletion]
  versioning:
    eventName: PutBucketVersioning
    requestParameters.VersioningConfiguration.Status: Suspended
  expiry:
    eventName: PutBucketLifecycle
    requestParameters.LifecycleConfiguration.Rule.Expiration.Days: 1
  failed: {errorCode|exists: true}
  condition: (removed or versioning or expiry) and not failed
molehunt:
  reason: weakened retention with {operation} on {item}
  fields:
    operation: eventName
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: MFA device or password policy removed
name: aws-mfa-removed
level: high
tags: [attack.t1556.006]
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [DeactivateMFADevice, DeleteAccountPasswordPolicy]
  failed: {errorCode|exists: true}
  condition: selection and not failed
molehunt:
  reason: weakened authentication with {operation} for {account}
  fields: {operation: eventName, account: requestParameters.userName}
  observables: {account: user}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Administrator policy granted
name: aws-administrator-policy-granted
level: high
tags: [attack.t1098.003]
logsource: {product: aws, service: cloudtrail}
detection:
  managed:
    eventName: [AttachUserPolicy, AttachGroupPolicy, AttachRolePolicy]
    requestParameters.policyArn|endswith: [/AdministratorAccess, /IAMFullAccess, /PowerUserAccess]
  inline:
    eventName: [PutUserPolicy, PutGroupPolicy, PutRolePolicy, CreatePolicyVersion]
    requestParameters.policyDocument|re: '"Action"[\s:\[]*"(iam:)?\*"'
    requestParameters.policyDocument|contains: Allow
  group:
    eventName: AddUserToGroup
    requestParameters.groupName|contains: admin
  failed: {errorCode|exists: true}
  condition: (managed or inline or group) and not failed
molehunt:
  reason: granted {role} to {grantee}
  fields:
    role: [requestParameters.policyArn, requestParameters.policyName, requestParameters.groupName]
    grantee: [requestParameters.userName, requestParameters.roleName, requestParameters.groupName]
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Credential created for another user
name: aws-credential-created
level: high
tags: [attack.t1098.001]
logsource: {product: aws, service: cloudtrail}
detection:
  credential:
    eventName: [CreateAccessKey, CreateLoginProfile, UpdateLoginProfile, CreateServiceSpecificCredential]
    requestParameters.userName|exists: true
  own: {requestParameters.userName|fieldref: userIdentity.userName}
  failed: {errorCode|exists: true}
  condition: credential and not own and not failed
molehunt:
  reason: created a credential for {account} with {operation}
  fields: {account: requestParameters.userName, operation: eventName}
  observables: {account: user}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: Access key created for the root user
name: aws-root-key-created
level: critical
tags: [attack.t1098.001]
logsource: {product: aws, service: cloudtrail}
detection:
  key: {eventName: CreateAccessKey, userIdentity.type: Root}
  other: {requestParameters.userName|exists: true}
  failed: {errorCode|exists: true}
  condition: key and not other and not failed
molehunt:
  reason: created an access key for the account's root user
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: Identity provider or role trust changed
name: aws-trust-changed
level: high
tags: [attack.t1484.002]
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [CreateSAMLProvider, UpdateSAMLProvider, CreateOpenIDConnectProvider, UpdateAssumeRolePolicy]
  failed: {errorCode|exists: true}
  condition: selection and not failed
molehunt:
  reason: changed who is trusted to assume {item}, with {operation}
  fields:
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
    operation: eventName
  observables: {item: resource}
  next_step: Confirm that the organisation controls the provider, and review the sign-ins that it
    has vouched for.
---
title: Block Public Access lifted
name: aws-public-access-unblocked
level: high
tags: [attack.t1562.001]
logsource: {product: aws, service: cloudtrail}
detection:
  deleted:
    eventName: [DeleteBucketPublicAccessBlock, DeleteAccountPublicAccessBlock, DisableSnapshotBlockPublicAccess,
      DisableImageBlockPublicAccess]
  changed:
    eventName: [PutBucketPublicAccessBlock, PutAccountPublicAccessBlock]
    requestParameters.PublicAccessBlockConfiguration.BlockPublicPolicy: false
  failed: {errorCode|exists: true}
  condition: (deleted or changed) and not failed
molehunt:
  reason: lifted the block on public access to {item}
  fields:
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
  observables: {item: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: Bucket replicated, or a database or instance exported
name: aws-data-exported
level: high
tags: [attack.t1537]
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [PutBucketReplication, StartExportTask, CreateInstanceExportTask, ExportImage]
  failed: {errorCode|exists: true}
  condition: selection and not failed
molehunt:
  reason: 'copied data out with {operation}: {item}'
  fields:
    operation: eventName
    item: [requestParameters.bucketName, requestParameters.snapshotId, requestParameters.imageId,
      requestParameters.dBSnapshotIdentifier, requestParameters.dBClusterSnapshotIdentifier, requestParameters.name,
      requestParameters.trailName, requestParameters.logGroupName, requestParameters.detectorId, requestParameters.keyId,
      requestParameters.functionName, requestParameters.repositoryName, requestParameters.roleName]
  observables: {item: resource}
  next_step: Find the request that authorised the export, and check its scope and where the result
    went.
---
title: One record of "Accounts removed in bulk"
name: aws-accounts-deleted-record
level: informational
logsource: {product: aws, service: cloudtrail}
detection:
  selection: {eventName: DeleteUser}
  failed: {errorCode|exists: true}
  condition: selection and not failed
---
title: Accounts removed in bulk
name: aws-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [aws-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: requestParameters.userName}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: aws-accounts-created-record
level: informational
logsource: {product: aws, service: cloudtrail}
detection:
  selection: {eventName: CreateUser}
  failed: {errorCode|exists: true}
  condition: selection and not failed
---
title: Accounts created in bulk
name: aws-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [aws-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: requestParameters.userName}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Buckets, databases or snapshots deleted in bulk"
name: aws-resources-destroyed-record
level: informational
logsource: {product: aws, service: cloudtrail}
detection:
  selection:
    eventName: [DeleteBucket, DeleteDBInstance, DeleteDBCluster, DeleteSnapshot, DeleteDBSnapshot,
      DeleteRecoveryPoint, DeleteTable]
  failed: {errorCode|exists: true}
  condition: selection and not failed
---
title: Buckets, databases or snapshots deleted in bulk
name: aws-resources-destroyed
level: high
tags: [attack.t1485]
correlation:
  type: event_count
  rules: [aws-resources-destroyed-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 20}
molehunt:
  reason: deleted {value} bucket{s}, databases or snapshots
  next_step: Restore from backups while they are retained, and suspend the account unless this was
    approved.
---
title: Snapshot or image made public
name: aws-resource-made-public
level: critical
tags: [attack.t1537]
logsource: {product: molehunt, category: cloud}
detection:
  selection:
    action: share
    to: anyone
    application: [ec2.amazonaws.com, rds.amazonaws.com]
  failed: {outcome: failure}
  condition: selection and not failed
molehunt:
  reason: made {item} public
  fields: {item: target}
  observables: {item: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: Bucket, snapshot or image shared outside the account
name: aws-resource-shared
level: high
tags: [attack.t1537]
logsource: {product: molehunt, category: cloud}
detection:
  selection: {action: share, application|endswith: .amazonaws.com}
  failed: {outcome: failure}
  condition: selection and not failed
molehunt:
  reason: shared {item} with {destination}, outside the AWS account
  fields: {item: target, destination: to}
  observables: {item: resource, destination: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
